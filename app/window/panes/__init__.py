"""The reconstruction panes and their analysis tools."""
