"""CmdStan, a compiler and Quarto: found on the machine, or installed on first need."""
