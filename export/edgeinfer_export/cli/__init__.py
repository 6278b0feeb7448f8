"""Commands that join `edgeinfer` through its entry point."""
