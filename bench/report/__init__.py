"""A report as tables, plots and a page, and against an earlier one."""
