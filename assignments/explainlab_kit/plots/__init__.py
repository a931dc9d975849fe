"""The lessons' pictures, one module an assignment. Each function returns what it drew."""
