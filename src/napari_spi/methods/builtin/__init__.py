"""One module or package per method, each with a torch-free `METHOD` entry."""
