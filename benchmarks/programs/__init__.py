"""Programs that the harness runs in processes of their own."""
