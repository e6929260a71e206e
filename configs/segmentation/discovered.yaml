name: discovered
