"""An op and its derivatives of every order, as functions on memory that any framework can run."""
