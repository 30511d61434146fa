"""One module for each family of operators, named as its shape rules' module is."""
