project:
  type: website
  output-dir: _docs
  render: ["**/*.qmd"]
  resources: [plotly.min.js]

format:
  html:
    theme: [cosmo, offline.scss]
    toc: true
    toc-depth: 3
    html-math-method: mathml
    code-overflow: wrap
    include-after-body: plots.html
    grid: {body-width: 900px}

website:
  title: thermokin
  search: true
  page-navigation: true
  navbar:
    left:
      - {text: Course, href: course/01_networks.qmd}
      - {text: Manual, href: manual/dashboards.qmd}
      - {text: Reference, href: api/index.qmd}
  sidebar:
    - {title: Course, style: floating, contents: [{auto: "course/*.qmd"}]}
    - {title: Manual, style: floating, contents: [{auto: "manual/*.qmd"}, {auto: "studies/*.qmd"}]}
    - {title: Reference, style: floating, collapse-level: 1, contents: api}
