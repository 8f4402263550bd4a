"""The server, the session and the page of `softtrees review`, and the tree drawing."""
