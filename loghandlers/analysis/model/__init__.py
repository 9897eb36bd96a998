"""The model of runs: it gives each row its run, its writer, its step, and whether a resume replaced it.

A value leaves a curve only on evidence of a resume, and two values are averaged only on evidence that
they measure the same thing. With no such evidence both stay, in separate runs.

`runs.py` drives these steps, for the tables of one folder:

1. `logs` sets aside the rows that state settings, and puts the others in order.
2. `steps` finds the step, and the progress rows, which alone can show a restart.
3. `splitting` separates runs by a column or by file.
4. `launches` finds where the step still goes back, which is a resume or a new run.
5. `settings` pairs the stated settings with the runs.

Rows are passed as arrays of their numbers in the table, in the order in which they were logged.
"""
