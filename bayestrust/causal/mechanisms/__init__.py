"""How a variable may depend on its parents: one class for each form, behind one interface."""
