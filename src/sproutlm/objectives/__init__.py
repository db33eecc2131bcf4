"""What each training stage optimises: its batches and its loss."""
