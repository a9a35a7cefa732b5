"""What a long-lived process needs: forking safely, a level heap, and being the only one of its kind."""
