"""Scripted printers on loopback, written from their makers' specs and recorded reports."""
