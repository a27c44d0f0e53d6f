"""The ways to reach a store from outside its process: server, client and command line."""
