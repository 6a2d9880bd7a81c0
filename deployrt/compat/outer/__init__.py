"""FastDeploy's names that wrap our classes."""
