"""What scripts/demo shows. Run it as `python3 -m tour FOLDER_OF_PROGRAMS`."""
