"""A local web app that pages through a dataset. Flask is imported when it is first served."""
