steps: 20
optimizer:
  lr: 0.1
  momentum: 0.0

hydra:
  job:
    chdir: true
  job_logging:
    handlers:
      curve:
        class: loghandlers.CSVRowHandler
        filename: curve.csv  # one for each job, in its own folder
      results:
        class: loghandlers.CSVRowHandler
        filename: ${hydra.runtime.cwd}/run/results.csv  # one for all, where the sweep was started
        context: [time]
        static_fields:
          folder: ${hydra.runtime.output_dir}
    loggers:
      curve: {handlers: [curve], propagate: false}
      results: {handlers: [results]}
