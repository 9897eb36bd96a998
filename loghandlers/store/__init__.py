"""From bytes to disk, safely. Knows neither logging nor any one format."""
