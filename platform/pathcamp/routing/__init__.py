"""The words choose the question, and the image is checked against it."""
