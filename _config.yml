title: Learning physics from little data
author: The mfop contributors
copyright: "2027"
only_build_toc_files: true

# `mfop book` copies the sources to a temporary directory, executes the notebooks there with papermill,
# and lists every book/bibliography/*.bib under `bibtex_bibfiles`.
execute:
  execute_notebooks: "off"

parse:
  myst_enable_extensions: [amsmath, colon_fence, deflist, dollarmath]

sphinx:
  config:
    # Jupyter Book's list, with maths that needs no network and without Thebe, whose script it
    # loads twice, raising an error on every page.
    extensions:
      - sphinx_togglebutton
      - sphinx_copybutton
      - myst_nb
      - jupyter_book
      - sphinx_comments
      - sphinx_external_toc
      - sphinx_design
      - sphinx_book_theme
      - sphinxcontrib.bibtex
      - sphinx-mathjax-offline
      - sphinx.ext.autodoc
      - sphinx.ext.napoleon
    default_role: literal  # Single backticks in a docstring mark code.
    autodoc_member_order: bysource
    autodoc_preserve_defaults: true
    autodoc_typehints: none
    autodoc_preserve_defaults: true  # NO_CALLBACKS, and not its long repr
    napoleon_use_ivar: true
    napoleon_use_rtype: false
    # The copy button takes an example's code without its prompts and its output.
    copybutton_prompt_text: '>>> |\.\.\. ?|\$ '
    copybutton_prompt_is_regexp: true
    toc_object_entries: false
    bibtex_reference_style: author_year
    html_static_path: [book/static]
    html_css_files: [book.css]
    # Search would fetch each hit for its summary, which browsers refuse for a page on disk.
    html_show_search_summary: false
    html_theme_options:
      # The theme's default puts a second, hidden menu button first, which disables the phone menu.
      navbar_persistent: []
      home_page_in_toc: true
    smartquotes: false  # It would rewrite quotes and dashes in a reader's glued text.
    myst_heading_anchors: 3
    nb_merge_streams: true
    nb_render_markdown_format: myst
    nb_code_prompt_show: Show the code
    nb_code_prompt_hide: Hide the code
