"""A pack's ops as other libraries take them."""
