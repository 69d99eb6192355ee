"""What every layer needs: errors, messages, the cache folder and safe writes."""
