"""Finding images and reading their bytes. This layer knows nothing of JPEG or of labels.

`locations` defines how a file is named, and `files` and `listing` find files by those names.
`opening` then gives a `Source`, which turns rows into bytes. A store is a server of files, such as
S3. An archive is a tar, zip or Parquet file, and the files or rows in it are its members.
"""
