"""XML parsing and editing, and the code that the XML-based formats share."""
