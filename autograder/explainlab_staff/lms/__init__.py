"""The course sites. Each module here that holds a `SITE` knows the files of one."""
