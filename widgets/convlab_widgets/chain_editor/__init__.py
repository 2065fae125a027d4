"""The editable chain behind the Build tab: plain data, its graph, and fixes for a broken one."""
