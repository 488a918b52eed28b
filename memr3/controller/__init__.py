"""The loop: graph, nodes, router rules and the tracker of evidence and gaps."""
