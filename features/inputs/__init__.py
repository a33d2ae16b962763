"""Users' values on their way in: the forms they take, their copies and their checks."""
