"""Whether each process of a job lives, and which spans it is in.

Writing: `tracker` keeps a handler's state, `entered` its open spans, and `file` stores both.
Reading: `stored` parses a file, `processes` joins the files of a process, `verdict` names the rank at fault,
and `runs` does all that for a run. `unfinished` and `leftovers` deal with what dead processes leave.
"""
