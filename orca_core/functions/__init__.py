"""Users' functions: their identity, their signature and how they are called."""
