"""The course as a static web site: JupyterLite, and pages that need no kernel."""
