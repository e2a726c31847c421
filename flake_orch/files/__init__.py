"""From a folder to a Project: settings, templates, order and replay."""
