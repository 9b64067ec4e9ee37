load_from:
  - python_module:
      module_name: example_project.definitions
      location_name: example
      working_directory: .
