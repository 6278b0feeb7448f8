"""Where pictures come from: files, videos, web cameras and attached cameras."""
