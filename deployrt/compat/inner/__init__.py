"""What our classes inherit or hand out for FastDeploy's programs."""
