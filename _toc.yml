format: jb-book
root: book/intro
parts:
  - caption: Start here
    chapters:
      - file: book/scoreboard
      - file: book/primer
      - file: book/choosing
      - file: book/glossary
  - caption: Flow from two fidelities
    chapters:
      - file: book/flow_paper
      - file: notebooks/flow_data
      - file: notebooks/merge_networks
      - file: notebooks/subsampling
      - file: notebooks/positional_encoding
      - file: notebooks/transfer
      - file: notebooks/guided_sampling
      - file: notebooks/harder_flow
      - file: book/budgets
      - file: notebooks/beyond
  - caption: Operators from equations
    chapters:
      - file: book/multistep_paper
      - file: notebooks/multistep
      - file: notebooks/advection
      - file: notebooks/euler
      - file: notebooks/eikonal
      - file: notebooks/own_equation
  - caption: Flames from few experiments
    chapters:
      - file: book/flame_paper
      - file: notebooks/flame_geometry
      - file: notebooks/burning_velocity
      - file: notebooks/public_data
  - caption: Your own data
    chapters:
      - file: notebooks/your_fields
      - file: notebooks/shape_design
      - file: notebooks/your_table
      - file: notebooks/your_traces
  - caption: Reference
    chapters:
      - file: book/operators
      - file: book/field_data
      - file: book/physics
      - file: book/tables
      - file: book/runs
      - file: book/cluster
      - file: book/performance
      - file: book/architecture
      - file: book/map
      - file: book/api
      - file: book/bibliography
