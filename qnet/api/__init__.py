"""The functions behind the commands, which `qnet` exports under the same names."""
