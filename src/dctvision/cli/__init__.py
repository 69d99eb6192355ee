"""The command line: arguments and printing. Each command is one call into `workflows`."""
