"""udabench ships this folder as the template of `udabench plugin new`. A plugin needs no such file."""
