# gather_pages.py adds the menu to these settings.
site_name: wick
docs_dir: pages
use_directory_urls: false
theme:
  name: material
  font: false  # The site asks no other server for anything.
  features: [navigation.sections, navigation.footer, content.code.copy]
markdown_extensions: [tables, pymdownx.highlight, pymdownx.superfences]
not_in_nav: /files/
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn
