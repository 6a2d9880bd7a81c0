"""Names that exist only so that FastDeploy's programs run."""
