"""The way from floats to int8, one identity at a time. None of these rules is a default one."""
