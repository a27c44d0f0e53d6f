"""From texts to vectors. It all happens on the caller's side of the write lock."""
