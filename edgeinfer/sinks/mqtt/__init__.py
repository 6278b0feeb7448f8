"""Telling MQTT subscribers, and Home Assistant, what a watch finds."""
