"""The privacy policy of exports: which frames may be exported, and under which names."""
