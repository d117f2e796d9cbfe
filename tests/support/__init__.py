"""What the black-box tests share. tests/conftest.py offers most of it as fixtures."""
