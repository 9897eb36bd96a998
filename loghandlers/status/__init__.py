"""Whether each process of a job lives, and which spans it is in.

Writing: `tracker` decides what a handler stores, and `file` stores it.
Reading: `stored` parses a file, `processes` joins the files of a process, `verdict` names the rank at fault,
and `runs` does all that for a run. `unfinished` and `leftovers` deal with what dead processes leave.
"""
