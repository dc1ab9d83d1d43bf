"""Servers written from the specifications of systems that can't run here. Each takes a port and a folder."""
