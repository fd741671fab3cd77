"""The prototypes of cublas_api.h and cusolverDn.h, with one declaration for each family.

`notation` defines the terms that they are written in. They are written by hand, so that the
headers are an independent check on them: tests/routines/test_headers.py compares the two.
"""
