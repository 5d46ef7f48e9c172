# Zensical's settings, to which gather_pages.py adds the menu.
site_name: wick
docs_dir: pages
use_directory_urls: false
theme:
  font: false  # The site asks no other server for anything.
  features: [navigation.sections, navigation.footer, content.code.copy]
markdown_extensions: [tables, pymdownx.highlight, pymdownx.superfences]
