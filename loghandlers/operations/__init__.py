"""Reading and tidying logs while their writers run, one file per job."""
